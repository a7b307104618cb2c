"""HTML reports: content blocks, SVG figures and page templates."""
