//! The controller's rules, with native guests on the simulation.

mod actions;
mod convergence;
mod dry_run;
mod edits;
mod explain;
mod grants;
mod guard;
mod narrowing;
mod opened;
mod ownership;
mod reading;
mod scripted;
mod secrets;
mod seeded;
mod signing;
mod tables;
mod undone;
mod writing;
