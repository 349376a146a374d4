//! The policies of `policies/`, compiled, and asked through the webhooks of a running engine.

mod differential;
mod examples;
mod generator;
mod installation;
mod oracle;
mod upstream;
mod vocabulary;
mod workloads;
