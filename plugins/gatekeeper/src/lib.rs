//! Runs Gatekeeper's constraints, mutators and expansion templates.

mod expansion;
mod matching;
mod mutation;
