# oodflow as a KServe predictor. docs/inference-protocol.md says what to fill in.
apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata:
  name: oodflow
  annotations:
    prometheus.kserve.io/port: "8000"
    prometheus.kserve.io/path: /metrics
spec:
  predictor:
    minReplicas: 1
    # Knative also takes this for the time that a replica gets to finish its work before it is killed.
    timeout: 300
    volumes:
      - {name: data, emptyDir: {}}
    containers:
      - name: kserve-container
        image: oodflow
        args: [serve]
        ports:
          - {containerPort: 8000, protocol: TCP}
        env:
          - {name: PROTOCOL, value: v2}
          - {name: OODFLOW_STORE, value: "s3://BUCKET/oodflow"}
          # Kubernetes sets OODFLOW_PORT to a URL wherever a service is called oodflow.
          - {name: OODFLOW_PORT, value: "8000"}
        envFrom:
          # OODFLOW_API_KEY, and the bucket's AWS_* variables.
          - secretRef: {name: oodflow}
        volumeMounts:
          # The cache of pretrained networks, which a restart of the container would otherwise download again.
          - {name: data, mountPath: /data}
        readinessProbe:
          httpGet: {path: /v2/health/ready, port: 8000}
        livenessProbe:
          httpGet: {path: /v2/health/live, port: 8000}
          initialDelaySeconds: 30
        resources:
          requests: {cpu: "2", memory: 4Gi}
          limits: {cpu: "2", memory: 4Gi}
