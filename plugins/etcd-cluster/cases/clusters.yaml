version: 1
cases:
  - name: an EtcdCluster becomes a StatefulSet, which waits for a quorum
    given:
      - EtcdCluster.reeve.dev shop/db: {spec: {replicas: 3}}
    expect:
      objects:
        EtcdCluster.reeve.dev shop/db:
          status: {conditions: [{type: Ready, status: "False"}, {type: Synced, reason: Starting}]}
        StatefulSet.apps shop/db: {spec: {replicas: 3, serviceName: db-headless}}
        Service shop/db: ...
        Secret shop/db-root: {data: {password: ...}}
        PodDisruptionBudget.policy shop/db: ...

  - name: a bad spec changes nothing, and its status names the field
    given:
      - EtcdCluster.reeve.dev shop/db: {spec: {replicas: 10}}
    expect:
      actions: [create Event shop/db...., patch EtcdCluster.reeve.dev shop/db]
      objects:
        EtcdCluster.reeve.dev shop/db:
          status: {conditions: [{type: Ready}, {type: Synced, reason: Invalid, message: "spec.replicas: ..."}]}

  - name: someone else's StatefulSet is left alone
    given:
      - StatefulSet.apps shop/db: {spec: {replicas: 1}}
      - EtcdCluster.reeve.dev shop/db: {}
    expect:
      actions: [create Event shop/db...., patch EtcdCluster.reeve.dev shop/db]
      objects:
        EtcdCluster.reeve.dev shop/db:
          status: {conditions: [{type: Ready}, {type: Synced, reason: Foreign}]}

  - name: a user waits for its cluster
    given:
      - EtcdUser.reeve.dev shop/orders: {spec: {clusterRef: {name: db}, prefix: orders}}
    expect:
      objects:
        EtcdUser.reeve.dev shop/orders:
          status: {conditions: [{type: Ready, status: "False", message: there is no EtcdCluster db}]}
        Secret shop/orders-etcd: null

  - name: a Whisk has an EtcdCluster for as long as it asks for one
    given:
      - Whisk.nuvolaris.org nuvolaris/controller: {spec: {components: {etcd: true}, etcd: {replicas: 3, volume-size: 7}}}
    expect:
      objects:
        EtcdCluster.reeve.dev nuvolaris/nuvolaris-etcd: {spec: {replicas: 3, storage: {size: 7Gi}}}
        Whisk.nuvolaris.org nuvolaris/controller: {status: {whisk_create: {etcd: "off"}}}
    then:
      - given:
          - Whisk.nuvolaris.org nuvolaris/controller: {spec: {components: {etcd: false}}}
        expect:
          objects:
            EtcdCluster.reeve.dev nuvolaris/nuvolaris-etcd: null
            StatefulSet.apps nuvolaris/nuvolaris-etcd: null
