# It names no number of replicas, which is the autoscaler's to set.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: drover-worker
spec:
  selector:
    matchLabels: { app: drover-worker }
  template:
    metadata:
      labels: { app: drover-worker }
    spec:
      # On SIGTERM a worker takes no new job, and hands on those that outlast DROVER_DRAIN_TIMEOUT.
      terminationGracePeriodSeconds: 660
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: { runAsNonRoot: true, fsGroup: 7433, seccompProfile: { type: RuntimeDefault } }
      containers:
        - name: worker
          image: drover-worker:0.1.0
          envFrom:
            - secretRef: { name: drover-worker }
          env:
            - { name: DROVER_SERVER, value: "http://drover-server:7433" }
            - { name: DROVER_TOKEN_FILE, value: /etc/drover/worker.token }
            - { name: DROVER_SLOTS, value: "2" }
            - { name: DROVER_DRAIN_TIMEOUT, value: 10m }
            - name: DROVER_NAME
              valueFrom:
                fieldRef: { fieldPath: metadata.name }
          resources:
            requests: { cpu: "1", memory: 4Gi, ephemeral-storage: 20Gi }
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: data, mountPath: /var/lib/drover-worker }
            - { name: token, mountPath: /etc/drover, readOnly: true }
      volumes:
        # Work in progress is checkpointed to the server, so nothing here must outlast the pod.
        - name: data
          emptyDir: {}
        - name: token
          secret:
            secretName: drover-tokens
            items:
              - { key: worker.token, path: worker.token }
