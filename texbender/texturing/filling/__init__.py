"""`--fill`: give named parts a flat colour or a tiled swatch."""
