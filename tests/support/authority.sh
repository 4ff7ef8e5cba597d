#!/bin/sh
# Makes a time-stamping authority for `openssl ts` in the working folder: root.pem, an intermediate, and the
# authority's own certificate. All last one day. The arguments say which kind of key, as for `openssl req`.
set -eu
certify() {
    name=$1 subject=$2 extensions=$3 issuer=$4
    shift 4
    openssl req -config /dev/null -new -noenc -keyout "$name.key" -subj "/CN=$subject" "$@" 2>/dev/null >"$name.request"
    if [ "$issuer" = "$name" ]; then signer="-key $name.key"; else signer="-CA $issuer.pem -CAkey $issuer.key"; fi
    printf '%b\n' "$extensions" >"$name.extensions"
    # shellcheck disable=SC2086
    openssl x509 -req -in "$name.request" -days 1 -extfile "$name.extensions" $signer -out "$name.pem" 2>/dev/null
}
stamping='extendedKeyUsage = critical, timeStamping'
certify root 'Example root' 'basicConstraints = critical, CA:TRUE' root "$@"
certify other-root 'Example root' 'basicConstraints = critical, CA:TRUE' other-root "$@"
certify between 'Example intermediate' 'basicConstraints = critical, CA:TRUE' root "$@"
certify stamps 'Example stamps' "$stamping" between "$@"
certify alone 'Example stamps' "basicConstraints = critical, CA:TRUE\n$stamping" alone "$@"
certify leaf 'Example server' 'extendedKeyUsage = serverAuth' root "$@"
certify rogue 'Example stamps' "$stamping" leaf "$@"

cat >tsa.conf <<END
[tsa]
default_tsa = example
[example]
serial = serial
signer_digest = sha256
default_policy = 1.2.3.4
digests = sha256
accuracy = secs:1, millisecs:500
clock_precision_digits = 3
ordering = yes
tsa_name = yes
ess_cert_id_alg = sha256
END
cat between.pem leaf.pem >chain.pem
