"""Files, frames and arrays. Each maps a function over its blocks of rows."""
