# Refuses an Ingress that takes a host which another already has. Edits here take effect at once.
# It has no settings, and needs no grant: every plugin may read Ingresses.
mode: enforce
# While the Ingresses can't be read, writes to them are refused. `ignore` would let those through unchecked.
onError: deny
