"""Text helpers for reporters; `evalforge_core.reporting` exports them."""
