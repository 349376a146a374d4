//! Real servers and a real engine for the tests, the demo and the benchmarks
