"""The report of saved evaluations ("scorings"): `vinn report --scored` and `--metric`."""
