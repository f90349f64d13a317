# Edit silt.yaml and the image below, then: kubectl apply -k deploy/kubernetes
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - statefulset.yaml
configMapGenerator:
  - name: silt
    files: [silt.yaml]
images:
  - name: silt
    newName: registry.example.com/silt
    newTag: latest
