# Four tasks, one in each worker pod, for Kubernetes' MPI Operator.
# NOT RUN ON A CLUSTER: docs/deployment.md says what has been checked.
#
# The claim tensorwire-checkpoints is made apart, as that page shows, so that `kubectl delete -f`
# keeps the checkpoints. So is the Secret, so that no token or key is ever committed:
#   kubectl create secret generic tensorwire-cluster \
#     --from-literal=tokens="default $(openssl rand -hex 24)" --from-literal=key="$(openssl rand -hex 32)"
#   kubectl apply -f deploy/mpi-job.yaml
apiVersion: kubeflow.org/v2beta1
kind: MPIJob
metadata:
  name: tensorwire-mpi
spec:
  # The operator lists the workers in order, in a file that HYDRA_HOST_FILE names to mpiexec.
  mpiImplementation: MPICH
  slotsPerWorker: 1
  sshAuthMountPath: /home/tensorwire/.ssh
  launcherCreationPolicy: WaitForWorkersReady
  runPolicy:
    # Relaunches in the whole life of the job.
    backoffLimit: 100
    cleanPodPolicy: Running
  mpiReplicaSpecs:
    Launcher:
      replicas: 1
      # When a task dies, mpiexec ends the others and fails. Its restart starts them all again.
      restartPolicy: OnFailure
      template:
        spec:
          # Otherwise a Service named tensorwire would set TENSORWIRE_PORT to a URL.
          enableServiceLinks: false
          automountServiceAccountToken: false
          securityContext:
            runAsNonRoot: true
            seccompProfile:
              type: RuntimeDefault
          containers:
            - name: launcher
              # Build the Dockerfile's target `mpi`, push it, and name it here and for the workers.
              image: localhost/tensorwire:0.1.0-mpi
              imagePullPolicy: IfNotPresent
              command: [/bin/sh, -c]
              args:
                - |
                  # mpiexec hangs if a worker cannot be reached, as when its pod is being replaced.
                  trap 'exit 1' TERM
                  while IFS=: read -r worker slots; do
                    until ssh -n -o ConnectTimeout=5 "$worker" true; do sleep 2; done
                  done < "$HYDRA_HOST_FILE"

                  # Workers call back by address, since this pod's name may not be in DNS yet.
                  mpiexec -localhost "$POD_IP" -n 4 tensorwire serve --cluster mpi &

                  # SIGTERM drains the tasks. Success would end the job, and not just move this pod.
                  trap 'kill $!; wait' TERM
                  wait
                  exit 1
              # The tasks get this environment, from mpiexec. ssh hides the workers' own from them.
              # It crosses the network in the clear, so it names the files of secrets and holds none.
              env:
                - name: POD_IP
                  valueFrom:
                    fieldRef:
                      fieldPath: status.podIP
                - { name: TENSORWIRE_TOKENS_FILE, value: /secrets/tokens }
                - { name: TENSORWIRE_CLUSTER_KEY_FILE, value: /secrets/key }
                - { name: TENSORWIRE_STORAGE, value: /checkpoints }
                # A worker's CPU limit.
                - { name: TENSORWIRE_THREADS, value: "2" }
                # MPICH's transports: pods share no memory, even on one machine.
                - { name: UCX_TLS, value: "tcp,self" }
              resources:
                limits:
                  cpu: 500m
                  memory: 256Mi
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities:
                  drop: [ALL]
    Worker:
      replicas: 4
      restartPolicy: OnFailure
      template:
        spec:
          enableServiceLinks: false
          automountServiceAccountToken: false
          securityContext:
            runAsNonRoot: true
            # Lets the image's user write checkpoints.
            fsGroup: 10001
            seccompProfile:
              type: RuntimeDefault
          containers:
            - name: worker
              image: localhost/tensorwire:0.1.0-mpi
              imagePullPolicy: IfNotPresent
              command: [/usr/sbin/sshd, -D, -e]
              ports:
                - { name: http, containerPort: 7420 }
                - { name: ssh, containerPort: 2222 }
              resources:
                limits:
                  cpu: "2"
                  memory: 4Gi
              # Not /readyz: a worker has no DNS name until it is ready, and no task until it has a name.
              readinessProbe:
                tcpSocket: { port: ssh }
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities:
                  drop: [ALL]
              volumeMounts:
                - { name: checkpoints, mountPath: /checkpoints }
                - { name: secrets, mountPath: /secrets, readOnly: true }
                - { name: kernels, mountPath: /home/tensorwire/.cache }
                - { name: temporary, mountPath: /tmp }
          volumes:
            - name: checkpoints
              persistentVolumeClaim:
                claimName: tensorwire-checkpoints
            - name: secrets
              secret:
                secretName: tensorwire-cluster
                # 0440: for the pod's fsGroup alone.
                defaultMode: 288
            - { name: kernels, emptyDir: {} }
            - { name: temporary, emptyDir: {} }
---
# Task 0, for clients. The job's own name is taken by a Service that the operator makes.
apiVersion: v1
kind: Service
metadata:
  name: tensorwire-cluster
spec:
  selector:
    training.kubeflow.org/job-name: tensorwire-mpi
    training.kubeflow.org/job-role: worker
    training.kubeflow.org/replica-index: "0"
  ports:
    - name: http
      port: 7420
      targetPort: http
---
# MPI's own connections have no authentication, so only the job's pods may make them.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: tensorwire-mpi
spec:
  podSelector:
    matchLabels:
      training.kubeflow.org/job-name: tensorwire-mpi
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels:
              training.kubeflow.org/job-name: tensorwire-mpi
    - ports:
        - port: 7420
