- id: sweeppack-validate
  name: validate sweeppack manifests
  entry: sweeppack validate
  language: python
  files: (^|/)sweep[^/]*\.ya?ml$
