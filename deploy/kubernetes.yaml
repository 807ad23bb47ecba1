# The token's Secret is made apart, so that no token is ever committed:
#   kubectl create secret generic tensorwire --from-literal=token="$(openssl rand -hex 24)"
#   kubectl apply -f deploy/kubernetes.yaml
apiVersion: apps/v1
# Its volume claim outlives it, so `kubectl delete -f` keeps what clients have stored.
kind: StatefulSet
metadata:
  name: tensorwire
spec:
  # A session lives in one server's memory, so its requests must all reach the same pod.
  replicas: 1
  serviceName: tensorwire
  # Otherwise a pod that never became ready, as with a wrong image, would block its own update.
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app.kubernetes.io/name: tensorwire
      app.kubernetes.io/component: server
  template:
    metadata:
      labels:
        app.kubernetes.io/name: tensorwire
        app.kubernetes.io/component: server
    spec:
      # Otherwise the Service below would set TENSORWIRE_PORT to a URL.
      enableServiceLinks: false
      automountServiceAccountToken: false
      # The server's --drain-timeout, and then time to save its sessions.
      terminationGracePeriodSeconds: 120
      securityContext:
        runAsNonRoot: true
        # Lets the image's user write to the volume.
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: tensorwire
          # Build the Dockerfile, push it where your cluster can pull it, and name it here.
          image: localhost/tensorwire:0.1.0
          imagePullPolicy: IfNotPresent
          ports:
            - name: http
              containerPort: 7420
          env:
            - name: TENSORWIRE_TOKEN
              valueFrom:
                secretKeyRef:
                  name: tensorwire
                  key: token
            - { name: TENSORWIRE_STORAGE, value: /storage }
            # More threads than the CPU limit would only be throttled.
            - name: TENSORWIRE_THREADS
              valueFrom:
                resourceFieldRef:
                  resource: limits.cpu
          resources:
            limits:
              cpu: "2"
              memory: 4Gi
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 1
            failureThreshold: 60
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            timeoutSeconds: 5
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
            # A restart loses every session, so it takes a minute of silence.
            failureThreshold: 6
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - { name: storage, mountPath: /storage }
            - { name: kernels, mountPath: /home/tensorwire/.cache }
            - { name: temporary, mountPath: /tmp }
      volumes:
        - { name: kernels, emptyDir: {} }
        - { name: temporary, emptyDir: {} }
  volumeClaimTemplates:
    # Checkpoints, datasets and published functions.
    - metadata:
        name: storage
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 20Gi
---
apiVersion: v1
kind: Service
metadata:
  name: tensorwire
spec:
  selector:
    app.kubernetes.io/name: tensorwire
    app.kubernetes.io/component: server
  ports:
    - name: http
      port: 7420
      targetPort: http
