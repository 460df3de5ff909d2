apiVersion: apps/v1
kind: Deployment
metadata:
  name: drover-server
spec:
  replicas: 2
  selector:
    matchLabels: { app: drover-server }
  template:
    metadata:
      labels: { app: drover-server }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: { runAsNonRoot: true, fsGroup: 7433, seccompProfile: { type: RuntimeDefault } }
      containers:
        - name: server
          image: drover-server:0.1.0
          envFrom:
            - secretRef: { name: drover-server }
          env:
            # The server adopts the tokens that it finds in its data folder.
            - { name: DROVER_DATA, value: /etc/drover }
          ports:
            - { name: api, containerPort: 7433 }
          readinessProbe:
            grpc: { port: 7433 }
          resources:
            requests: { cpu: 250m, memory: 256Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: tokens, mountPath: /etc/drover, readOnly: true }
      volumes:
        - name: tokens
          secret: { secretName: drover-tokens }
---
apiVersion: v1
kind: Service
metadata:
  name: drover-server
  labels: { app: drover-server }
spec:
  selector: { app: drover-server }
  ports:
    - { name: api, port: 7433 }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: drover-server
spec:
  minAvailable: 1
  selector:
    matchLabels: { app: drover-server }
