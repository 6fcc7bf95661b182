"""Results as text, figures and HTML. Nothing here prints or writes."""
