grant:
  order: [kubernetes]
  serve:
    - Site
    - POST /{namespace}/sites/{name}/stop
  objects:
    - {kinds: [Rule.example.com], verbs: [read]}
    - {kinds: [Backup.example.com], verbs: [read, patch]}
    - {kinds: [Event, Job.batch], verbs: [create]}
    - {kinds: [Deployment.apps], verbs: [mutate]}
    - {source: api, kinds: [Site], verbs: [read, patch]}
limits:
  decisionTime: 1s
