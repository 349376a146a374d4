//! Compiles and calls plugins within their limits
