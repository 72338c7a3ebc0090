# Finds the files by which users keep the machine. With none, it starts no process and says nothing.
# shellcheck shell=sh disable=SC2016,SC2154,SC2317

# Only small plain files are opened. Of those that say the same, only the newest counts. No name holds a slash, so
# none can pass for a line of its own, and one with a newline comes after the link or pipe whose name it begins with.
newest_keeps='
NF != 7 { next }
$4 !~ /^8...$/ { odd[$7]; next }
{
  touched = $1 < $2 ? $1 : $2
  if ($7 in odd || touched > now + 86400) next
  text = $3 > 4096 ? "long" : "text"
  if ($3 > 0 && text == "text") {
    for (lines = 0; lines < 50 && (got = (getline line <$7)) > 0; lines++) {
      gsub(/#[^\r]*/, "", line)
      gsub(/[\t\r]/, " ", line)
      gsub(/[^ -~]/, "", line)
      if (line ~ /[^ ]/) { text = "text " substr(line, 1, 80); break }
    }
    close($7)
    if (got < 0) text = "closed"
  }
  user = $6 == "UNKNOWN" ? $5 : substr($6, 1, 64)
  gsub(/[^!-~]/, "_", user)
  if (touched > newest[text] + 0) { newest[text] = touched; owner[text] = user }
}
END {
  if (NR == 0) exit 1
  print "now", now
  for (sent = 0; sent < 32; sent++) {
    best = ""
    for (text in newest) if (best == "" || newest[text] > newest[best]) best = text
    if (best == "") break
    print "file", newest[best], owner[best], best
    delete newest[best]
  }
}'

list_keeps() {
  cd "$root/tmp" && found=$(stat -c %Y/%Z/%s/%f/%u/%U/%n lastcall-keep* | awk -F/ -v now="$(date +%s)" "$newest_keeps") &&
    say "$found"
  seal keep
  flush
}

read_keeps() {
  set -- "$root"/tmp/lastcall-keep*
  [ -L "$1" ] || [ -e "$1" ] || return 0
  announce_wait
  within "$list_limit" list_keeps || seal keep
}
