# Scrapes the sidecar, whose port the autoscaler's Service does not expose. Our own chart has its own PodMonitor.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: outrigger
  namespace: kube-system
spec:
  selector:
    matchExpressions:
      - key: app.kubernetes.io/name
        operator: In
        values: [cluster-autoscaler, externalgrpc-cluster-autoscaler]
  podMetricsEndpoints:
    - port: outrigger-admin
