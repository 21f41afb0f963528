"""Questions about published days and release candidates, answered with corrected figures."""
