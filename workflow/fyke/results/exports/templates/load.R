# Makes the phyloseq object `physeq`: source("path/to/load.R", chdir = TRUE)
physeq <- local({
  # Everything is read as text first, so that names such as 001 and NA stay as they are.
  read_table <- function(file) {
    table <- read.delim(file, colClasses = "character", na.strings = character(),
                        check.names = FALSE, encoding = "UTF-8")
    rownames(table) <- table[[1]]
    table
  }
  counts <- as.matrix(read_table("otu_table.tsv")[-1])
  storage.mode(counts) <- "double"
  taxa <- as.matrix(read_table("tax_table.tsv")[-1])
  taxa[taxa == ""] <- NA
  samples <- read_table("sample_data.tsv")
  measured <- setdiff(names(samples), c("sample", "control", "site", "region"))
  samples[measured] <- lapply(samples[measured], type.convert, as.is = TRUE, na.strings = "")
  phyloseq::phyloseq(
    phyloseq::otu_table(counts, taxa_are_rows = TRUE),
    phyloseq::tax_table(taxa),
    phyloseq::sample_data(samples),
    if (file.exists("refseq.fasta")) Biostrings::readDNAStringSet("refseq.fasta")
  )
})
