"""A plan for a site, from one recording, as one HTML page."""

VIEWS = {
    "pca": "principal component analysis",
    "lda": "linear discriminant analysis",
    "ica": "independent component analysis",
    "kernel-pca": "kernel principal component analysis",
    "isomap": "Isomap",
    "lle": "locally linear embedding",
}
