# A job for .gitlab-ci.yml, on an image built from the Dockerfile beside this file.
test:
  image: $CI_REGISTRY_IMAGE/build:latest
  script:
    - >
      distproof check --policy gate.toml --brief -o distproof.tar --force
      --label "job=$CI_JOB_ID" --label "commit=$CI_COMMIT_SHA"
      --report junit=distproof.junit.xml --report html=distproof.html --report cyclonedx=distproof.cdx.json
      -- make test
  artifacts:
    when: always
    paths: [distproof.tar, distproof.html]
    reports:
      junit: distproof.junit.xml
      cyclonedx: distproof.cdx.json
