"""One pass from FASTQ files to counts of distinct sequences.

`fastq` streams chunks of records, which `records` parses. For each read, `processor` merges the
mates (`merge`), finds primers and tags (`demultiplex`, `tags`) and filters by length, and `counter`
dereplicates the result. `library` runs those steps on several threads, and `stage` is the job.
"""
