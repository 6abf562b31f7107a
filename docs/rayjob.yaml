# The paper's En-De search on Kubernetes, through the KubeRay operator: kubectl apply -f rayjob.yaml
# Replace the image, the bucket and the secret. clusters.md says what the image needs, and how far this was checked.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: qe-ray-en-de
spec:
  entrypoint: qe-ray run en-de --address auto --data s3://my-bucket/data/en-de --out s3://my-bucket/runs/en-de
  # The run folder holds all state, so a retry on a fresh cluster resumes.
  backoffLimit: 3
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: "2.61.0"
    # Without this, KubeRay keeps `replicas` workers whatever the demand.
    enableInTreeAutoscaling: true
    autoscalerOptions:
      idleTimeoutSeconds: 120
    headGroupSpec:
      rayStartParams:
        num-cpus: "0"             # The driver runs here, and no trial.
        disable-usage-stats: "true"
      template:
        spec:
          containers:
            - name: head
              image: registry.example.com/qe-ray:0.1.0
              envFrom:
                - secretRef: {name: qe-ray-s3}    # AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY
              resources:
                limits: {cpu: "4", memory: 16Gi}
    workerGroupSpecs:
      - groupName: gpu
        replicas: 0
        minReplicas: 0
        maxReplicas: 8
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: worker
                image: registry.example.com/qe-ray:0.1.0
                envFrom:
                  - secretRef: {name: qe-ray-s3}
                resources:
                  limits: {cpu: "4", memory: 32Gi, nvidia.com/gpu: "1"}
