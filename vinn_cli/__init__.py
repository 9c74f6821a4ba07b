"""The `vinn` command. The public Python interface is `vinn_cli.variational`."""
