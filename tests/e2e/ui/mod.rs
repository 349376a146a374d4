//! The page of `reeve ui` in chromium, against a real engine.

mod fixture;
mod states;
mod views;
