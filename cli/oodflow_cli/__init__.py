"""The `oodflow` command. Heavy imports happen inside commands, so that help and mistakes are quick."""
