clouds:
  - provider: sim
    apiLatency: 100ms
    bootTime: 5s
    groups:
      - name: general
        min: 0
        max: 10
        size: 2
        machineType: m2
        labels: {pool: general}
      - name: database
        max: 5
        machineType: r8
        cpu: 8
        memory: 64Gi
        labels: {pool: database}
        taints: ["dedicated=db:NoSchedule"]
      - name: gpu
        max: 8
        machineType: g16
        cpu: 16
        memory: 128Gi
        gpus: 2
        labels: {pool: gpu}
        stock: 1
