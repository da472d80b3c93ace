"""The ensemble for scikit-learn and for River. Each module needs only its own library."""
