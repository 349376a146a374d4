# Runs Kyverno's policies. Edits here take effect at once.
# Beside a running Kyverno use `audit`, which leaves its objects alone.
mode: enforce
