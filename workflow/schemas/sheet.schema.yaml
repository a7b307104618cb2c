$schema: https://json-schema.org/draft/2020-12/schema
title: A row of a Fyke sheet
description: >-
  One PCR in one lane. Further columns are carried along. Fyke also checks the rows against each
  other; see docs/sheet.md.
type: object
required: [sample]
properties:
  sample:
    type: string
    description: What was sampled. Rows with the same name are its replicates.
  r1:
    type: string
    description: The FASTQ file, relative to the sheet. Needed unless the reads are given beside it.
  r2:
    type: string
    description: The FASTQ file of the second mates, for paired reads.
  library:
    type: string
    description: A name for the files. Lanes with one name and the same PCRs are read as one.
  pcr:
    type: string
    description: The PCR's name, unique in its library. It defaults to the sample's.
  forward_tag:
    type: string
    description: Up to 24 of A, C, G and T before the forward primer, 5' to 3'.
  reverse_tag:
    type: string
    description: Up to 24 of A, C, G and T before the reverse primer, 5' to 3'.
  forward_primer:
    type: string
    description: 8 to 63 IUPAC letters or I, 5' to 3', or a list of variants. Left out if already cut.
  reverse_primer:
    type: string
    description: 8 to 63 IUPAC letters or I, 5' to 3', or a list of variants. Left out if already cut.
  marker:
    type: string
    description: The amplified region. Each of several markers has its own reference and results.
  control:
    type: string
    description: negative or positive. Empty for a sample.
  site:
    type: string
    description: Where the sample was taken.
  region:
    type: string
    description: The river or area of the site, as the checklist names it.
  latitude:
    type: [number, "null"]
    minimum: -90
    maximum: 90
    description: Decimal degrees, negative in the south.
  longitude:
    type: [number, "null"]
    minimum: -180
    maximum: 180
    description: Decimal degrees, negative in the west.
