"""Pictures of a fit, as Vega-Lite specifications, and the pages that hold them."""
