//! Resource types and the CRDs generated from them.
