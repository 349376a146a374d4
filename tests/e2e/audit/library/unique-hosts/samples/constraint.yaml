apiVersion: constraints.gatekeeper.sh/v1beta1
kind: UniqueHosts
metadata: {name: one-site-a-host}
spec:
  match: {kinds: [{apiGroups: [example.com], kinds: [Site]}]}
  parameters: {reserved: [admin.example]}
