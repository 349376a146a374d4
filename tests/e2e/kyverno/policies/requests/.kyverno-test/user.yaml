apiVersion: cli.kyverno.io/v1alpha1
kind: UserInfo
clusterRoles: [edit]
userInfo: {username: ann}
