"""The search for features that are made from columns, with a file for each kind."""
