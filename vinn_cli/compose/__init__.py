"""From typed words and conf/ to the settings of each job. Nothing else resolves a default."""
