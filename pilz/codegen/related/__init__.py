"""SQL that adds the features of related tables to a source's rows, as of each row's cutoff."""
