apiVersion: v1
kind: Secret
metadata: {name: pull, namespace: platform}
data: {token: bm90LWEtcmVhbC10b2tlbg==}
