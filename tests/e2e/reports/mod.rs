//! `reeve run --reports`, on a real API server.

mod fixture;
mod rights;
mod seeded;
mod story;
