//! JMESPath in Kyverno's dialect, with its functions.
