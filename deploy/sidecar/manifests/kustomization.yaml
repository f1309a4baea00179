apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: kube-system

resources:
  - rbac.yaml
  - deployment.yaml

# The generated name changes with the content, so a new configuration restarts the pod.
configMapGenerator:
  - name: outrigger
    files: [outrigger.yaml]
    literals: ["cloud-config.yaml=address: 127.0.0.1:8086"]

images:
  - name: outrigger
    newName: registry.example.com/outrigger
    newTag: 0.1.0
  # Match your cluster's minor version.
  - name: registry.k8s.io/autoscaling/cluster-autoscaler
    newTag: v1.35.2
