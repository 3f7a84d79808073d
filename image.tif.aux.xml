<PAMDataset>
  <PAMRasterBand band="1">
    <Description>blue</Description>
    <Metadata>
      <MDI key="STATISTICS_APPROXIMATE">YES</MDI>
      <MDI key="STATISTICS_MINIMUM">41</MDI>
      <MDI key="STATISTICS_MAXIMUM">159</MDI>
      <MDI key="STATISTICS_MEAN">88.167222222222</MDI>
      <MDI key="STATISTICS_STDDEV">45.867952175003</MDI>
      <MDI key="STATISTICS_VALID_PERCENT">100</MDI>
    </Metadata>
  </PAMRasterBand>
  <PAMRasterBand band="2">
    <Description>green</Description>
    <Metadata>
      <MDI key="STATISTICS_APPROXIMATE">YES</MDI>
      <MDI key="STATISTICS_MINIMUM">56</MDI>
      <MDI key="STATISTICS_MAXIMUM">169</MDI>
      <MDI key="STATISTICS_MEAN">107.76808333333</MDI>
      <MDI key="STATISTICS_STDDEV">40.563219768567</MDI>
      <MDI key="STATISTICS_VALID_PERCENT">100</MDI>
    </Metadata>
  </PAMRasterBand>
  <PAMRasterBand band="3">
    <Description>red</Description>
    <Metadata>
      <MDI key="STATISTICS_APPROXIMATE">YES</MDI>
      <MDI key="STATISTICS_MINIMUM">36</MDI>
      <MDI key="STATISTICS_MAXIMUM">179</MDI>
      <MDI key="STATISTICS_MEAN">96.651722222222</MDI>
      <MDI key="STATISTICS_STDDEV">55.035602944625</MDI>
      <MDI key="STATISTICS_VALID_PERCENT">100</MDI>
    </Metadata>
  </PAMRasterBand>
  <PAMRasterBand band="4">
    <Description>nir</Description>
  </PAMRasterBand>
</PAMDataset>
