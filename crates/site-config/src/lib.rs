//! Turns a SiteConfig into the objects that install its clusters.
