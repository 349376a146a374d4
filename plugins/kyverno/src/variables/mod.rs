//! Variables and references in a policy's text.
