# kubectl create secret generic flowshift --from-literal FLOWSHIFT_WEB__TOKEN=$(openssl rand -hex 24)
# kubectl apply -k deploy/kubernetes
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [deployment.yaml, service.yaml, disruption-budget.yaml]
labels:
  - pairs: { app.kubernetes.io/name: flowshift }
    includeSelectors: true
configMapGenerator:
  - name: flowshift
    files: [flowshift.toml]
images:
  - name: flowshift
    newName: registry.example.org/flowshift # where you pushed deploy/Dockerfile's image
    newTag: 0.1.0
