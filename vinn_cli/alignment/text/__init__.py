"""From a transcript as a person wrote it to the tokens that the search aligns."""
