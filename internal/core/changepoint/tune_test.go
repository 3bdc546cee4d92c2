package changepoint
import ("testing";"fmt")
func TestTune(t *testing.T){
 low:=spread(0.05,0.95,func(r float64)float64{return 1/(r+0.15)})
 for _,v:=range [][5]float64{{.23,.12,.06,.09,1},{.2,.14,.06,.1,1},{.2,.16,.05,.09,1},{.21,.125,.07,.095,1}}{
  lo:=flaky; if v[4]==1 {lo=low}
  AnyChange=newRates(mix(0.35, only(never), 0.35, only(always), 0.3, flaky),
		rises(v[0], only(never), only(always)), falls(v[0], only(never), only(always)),
		rises(v[1], only(never), lo), falls(v[1], only(never), lo),
		rises(v[2], lo, only(always)), falls(v[2], lo, only(always)),
		rises(v[3], lo, flaky), falls(v[3], lo, flaky))
  out:=fmt.Sprint(v)
  for _,r:=range [][2]float64{{0,1},{.2,1},{0,.5},{0,.25},{.1,.5}}{
   right,runs:=0,0; n:=600
   for s:=range uint64(n){o,ok:=trial(s+1000,1,r[0],r[1]); runs+=o.runs; if ok{right++}}
   out+=fmt.Sprintf("  %.1f/%.1f%%",float64(runs)/float64(n),100*float64(right)/float64(n))
  }
  t.Log(out)
 }
}
