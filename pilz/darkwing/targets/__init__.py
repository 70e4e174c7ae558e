"""Where labels come from. A source of labels gives `Classes`, which sampling goes by."""
