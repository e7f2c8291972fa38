//! Turns files, directories and kustomizations into objects.
